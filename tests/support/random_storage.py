"""The storage of a random scenario. It grows with each pod that asks for volumes."""

from tests.support.objects import HOST, ZONE, expression, make

DRIVERS = ("disk.example.com", "ebs.csi.aws.com")
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"


class RandomStorage:
    def __init__(self, dice, node_names):
        self._dice, self._nodes = dice, node_names
        # No two sizes are equal, since kube-scheduler chooses among equals at random.
        self._sizes = dice.sample(range(1000, 9000), 300)
        self._claims = {}
        zones = [{"matchLabelExpressions": [{"key": ZONE, "values": dice.several("abc")}]}]
        classes = {
            "local": {"provisioner": "kubernetes.io/no-provisioner"},
            "dynamic": {"provisioner": DRIVERS[0], **({"allowedTopologies": zones} if dice.chance(0.5) else {})},
            "old": {"provisioner": "kubernetes.io/aws-ebs"},
        }
        self.objects = [
            make("StorageClass", name, volumeBindingMode="WaitForFirstConsumer", **fields)
            for name, fields in classes.items()
        ]
        self.objects.append(make("StorageClass", "eager", provisioner=DRIVERS[0]))
        self.objects.append(make("CSIDriver", DRIVERS[0], spec={"storageCapacity": dice.chance(0.5)}))
        for name in node_names:
            drivers = [
                {"name": each, "nodeID": name, "allocatable": {"count": dice.randint(0, 3)}}
                for each in dice.several(DRIVERS)
            ]
            if dice.chance(0.6):
                self.objects.append(make("CSINode", name, spec={"drivers": drivers}))
        for number in range(dice.randint(0, 4)):
            where = dice.choice(
                (
                    {"matchLabels": {ZONE: dice.choice("abc")}},
                    {"matchLabels": {HOST: dice.choice(node_names)}},
                    {},
                    None,
                )
            )
            sizes = {key: self._size() for key in dice.several(("capacity", "maximumVolumeSize"), 0, 2)}
            self.objects.append(
                make("CSIStorageCapacity", f"room-{number}", storageClassName="dynamic", nodeTopology=where, **sizes)
            )
        for _ in range(dice.randint(2, 10)):
            self._volume(dice.choice(("local", "local", "dynamic")), dice.choice(["Available"] * 6 + ["Released"]))

    def volumes(self, pod, namespace, placed):
        return [
            {"name": f"v{number}", **self._source(pod, f"v{number}", namespace, placed)}
            for number in range(self._dice.randint(1, 3))
        ]

    def _size(self):
        return f"{self._sizes.pop()}Mi"

    def _source(self, pod, volume, namespace, placed):
        dice = self._dice
        if dice.chance(0.15):
            name, read_only = dice.choice(("one", "two")), dice.chance(0.5)
            return dice.choice(
                (
                    {"awsElasticBlockStore": {"volumeID": f"vol-{name}", "readOnly": read_only}},
                    {"gcePersistentDisk": {"pdName": name, "readOnly": read_only}},
                    {
                        "iscsi": {
                            "targetPortal": "10.0.0.1:3260",
                            "iqn": f"iqn.2001-04.com.example:{name}",
                            "lun": 0,
                            "readOnly": read_only,
                        }
                    },
                    {"rbd": {"monitors": dice.several(("m1", "m2")), "image": name, "readOnly": read_only}},
                )
            )
        if not placed and dice.chance(0.04):
            spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
            return dice.choice(
                (
                    {"ephemeral": {"volumeClaimTemplate": {"spec": spec}}},
                    {"persistentVolumeClaim": {"claimName": "nope"}},
                )
            )
        known = self._claims.setdefault(namespace, [])
        # Two mounts of one claim in a pod are left out: kube-scheduler would find each a volume of its own.
        others = [name for name, users in known if pod not in users]
        if others and dice.chance(0.3):
            name = dice.choice(others)
        else:
            name = self._claim(f"{pod}-{volume}-data", namespace, bound=dice.chance(0.85 if placed else 0.45))
            known.append((name, set()))
        dict(known)[name].add(pod)
        return {"persistentVolumeClaim": {"claimName": name}}

    def _volume(self, storage_class, phase, **fields):
        dice, name = self._dice, f"pv-{len(self.objects)}"
        spec = {"capacity": {"storage": self._size()}, "storageClassName": storage_class, **fields}
        spec["accessModes"] = dice.choice((["ReadWriteOnce"], ["ReadWriteOnce", "ReadWriteMany"]))
        spec["volumeMode"] = dice.choice(["Filesystem"] * 8 + ["Block"])
        csi = {"csi": {"driver": dice.choice(DRIVERS), "volumeHandle": name}}
        spec |= dice.choice(
            (
                csi,
                csi,
                csi,
                {"nfs": {"server": "nfs", "path": "/"}},
                {"awsElasticBlockStore": {"volumeID": f"vol-{name}"}},
            )
        )
        if dice.chance(0.6):
            terms = (
                {"matchExpressions": [expression(HOST, "In", *dice.several(self._nodes, 1, 3))]},
                {"matchExpressions": [expression(ZONE, "In", *dice.several("abc"))]},
                {"matchFields": [expression("metadata.name", "In", dice.choice(self._nodes))]},
            )
            spec["nodeAffinity"] = {
                "required": {"nodeSelectorTerms": dice.choices(terms, (4, 4, 1), k=dice.randint(1, 2))}
            }
        labels = {"tier": dice.choice(("fast", "slow"))}
        if dice.chance(0.2):
            labels[dice.choice((ZONE, BETA_ZONE))] = "__".join(dice.several("abc"))
        self.objects.append(make("PersistentVolume", name, labels=labels, spec=spec, status={"phase": phase}))
        if "csi" in spec and dice.chance(0.2):
            attachment = {
                "attacher": spec["csi"]["driver"],
                "nodeName": dice.choice(self._nodes),
                "source": {"persistentVolumeName": name},
            }
            self.objects.append(make("VolumeAttachment", name, spec=attachment))
        return name

    def _claim(self, name, namespace, bound):
        dice, annotations, status = self._dice, {}, {}
        storage_class = dice.choices(("local", "dynamic", "old", "eager", "unknown"), (8, 10, 3, 0.5, 0.5))[0]
        spec = {
            "storageClassName": storage_class,
            "resources": {"requests": {"storage": f"{self._sizes.pop() // 2}Mi"}},
        }
        spec["accessModes"] = dice.choices(("ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"), (6, 1, 3 * bound))
        reference = {"namespace": namespace, "name": name}
        if bound:
            spec["volumeName"] = (
                self._volume(storage_class, "Bound", claimRef=reference) if dice.chance(0.97) else "vanished"
            )
            if dice.chance(0.98):
                annotations["pv.kubernetes.io/bind-completed"] = "yes"
            status = {"phase": dice.choice(["Bound"] * 40 + ["Lost"])}
        elif dice.chance(0.12):
            annotations["volume.kubernetes.io/selected-node"] = dice.choice(self._nodes)
        elif dice.chance(0.12):
            self._volume(storage_class, "Available", claimRef=reference)
        elif dice.chance(0.2):
            spec["selector"] = {"matchLabels": {"tier": "fast"}}
        self.objects.append(make("PersistentVolumeClaim", name, namespace, None, annotations, spec=spec, status=status))
        return name
