"""The objects of dynamic resource allocation in few words."""

from tests.support.objects import expression, make, pod

GPU, NIC, LINK = "gpu.example.com", "nic.example.com", "link.example.com"
ATTRIBUTE, CAPACITY = f"device.attributes['{GPU}']", f"device.capacity['{GPU}']"
FINALIZER = "resource.kubernetes.io/delete-protection"


def device(name, attributes=None, capacity=None, **fields):
    """An attribute that is a mapping is taken as written, and so is a capacity."""
    types = {bool: "bool", int: "int", str: "string"}
    typed = {
        key: each if isinstance(each, dict) else {types[type(each)]: each} for key, each in (attributes or {}).items()
    }
    sized = {key: each if isinstance(each, dict) else {"value": each} for key, each in (capacity or {}).items()}
    return {
        "name": name,
        **({"attributes": typed} if typed else {}),
        **({"capacity": sized} if sized else {}),
        **fields,
    }


def gpus(count, memory="40Gi", **attributes):
    return [device(f"gpu-{index}", {"index": index, **attributes}, {"memory": memory}) for index in range(count)]


def nodes_where(key, *values):
    field = "matchFields" if key == "metadata.name" else "matchExpressions"
    return {"nodeSelectorTerms": [{field: [expression(key, "In", *values)]}]}


def device_slice(pool, devices, driver=GPU, name=None, generation=1, slices=1, **spec):
    """Unless `spec` says where, the pool is the name of its node."""
    if not spec.keys() & {"nodeName", "nodeSelector", "allNodes", "perDeviceNodeSelection"}:
        spec["nodeName"] = pool
    spec |= {"driver": driver, "pool": {"name": pool, "generation": generation, "resourceSliceCount": slices}}
    return make("ResourceSlice", name or f"{pool}-{driver}", spec=spec | ({"devices": devices} if devices else {}))


def selecting(*expressions):
    return {"selectors": [{"cel": {"expression": each}} for each in expressions]} if expressions else {}


def device_class(name="gpu", driver=GPU, **spec):
    return make("DeviceClass", name, spec=selecting(f"device.driver == '{driver}'") | spec)


def wanting(count=1, *expressions, of="gpu", **fields):
    """A count of None asks for all."""
    amount = {"allocationMode": "All"} if count is None else {"count": count}
    return {"deviceClassName": of, **amount, **selecting(*expressions), **fields}


def claim_spec(constraints=None, config=None, **requests):
    """A request that is a list has those alternatives, named a0, a1 and so on."""
    listed = []
    for name, request in requests.items():
        if isinstance(request, list):
            listed.append(
                {"name": name, "firstAvailable": [{"name": f"a{n}", **each} for n, each in enumerate(request)]}
            )
        else:
            listed.append({"name": name, "exactly": request})
    extra = {key: value for key, value in (("constraints", constraints), ("config", config)) if value}
    return {"devices": {"requests": listed, **extra}}


def claim(name, namespace=None, **requests):
    return make("ResourceClaim", name, namespace, spec=claim_spec(**requests))


def template(name, **requests):
    return make("ResourceClaimTemplate", name, spec={"spec": claim_spec(**requests)})


def allocated(name, pool, *devices, driver=GPU, of="gpu", users=(), nodes=None, namespace=None, **fields):
    """A claim that holds these devices. Unless `nodes` says where, the pool is the name of its node."""
    admin = {"adminAccess": True} if fields.get("adminAccess") else {}
    held = claim(name, namespace, r=wanting(len(devices), of=of, **admin))
    held["metadata"]["finalizers"] = [FINALIZER]
    results = [{"request": "r", "driver": driver, "pool": pool, "device": each, **fields} for each in devices]
    where = nodes_where("metadata.name", pool) if nodes is None else nodes
    held["status"] = {"allocation": {"devices": {"results": results}, **({"nodeSelector": where} if where else {})}}
    if users:
        held["status"]["reservedFor"] = [{"resource": "pods", "name": each, "uid": f"uid-{each}"} for each in users]
    return held


def claiming(name, *claims, templates=(), **options):
    """A pod that calls each claim and template by its own name."""
    entries = [{"name": each, "resourceClaimName": each} for each in claims]
    entries += [{"name": each, "resourceClaimTemplateName": each} for each in templates]
    return pod(name, resourceClaims=entries, **options)


def taken(placement):
    """The names of the devices of a placement or an explanation."""
    return [each.device for each in placement.devices]
