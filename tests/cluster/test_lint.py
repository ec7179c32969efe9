"""What `lint` says that the API server refuses, held to the real one."""

import json

from tests.support.bad_objects import REFUSED


def test_the_server_refuses_each_object_and_accepts_its_near_miss(plane, tmp_path):
    def accepted(objects):
        """The positions of those that kubectl can create. It goes on after a file that fails."""
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        for index, obj in enumerate(objects):
            metadata = obj["metadata"] | {"annotations": {"index": str(index)}}
            (folder / f"{index}.json").write_text(json.dumps(obj | {"metadata": metadata}))
        flags = "--dry-run=server", "--validate=false", "-o", "jsonpath={.metadata.annotations.index} "
        return sorted(map(int, plane.kubectl("create", "-f", folder, *flags, check=False).stdout.split()))

    assert accepted(refused for _, refused, _ in REFUSED) == []
    assert accepted(near_miss for _, _, near_miss in REFUSED) == list(range(len(REFUSED)))
