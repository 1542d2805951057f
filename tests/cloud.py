"""A cloud for Ray's real autoscaler. It keeps each machine that is ordered as a file."""

import json
import uuid
from pathlib import Path

import yaml

import rnfl_ray.engine  # noqa: F401  Its switches must be set before Ray loads.

# isort: split
from ray.autoscaler._private.util import prepare_config
from ray.autoscaler.node_provider import NodeProvider

_HEAD = {"ray-node-type": "head", "ray-user-node-type": "head"}


def write_config(folder):
    """The project's own `cluster.yaml`, with this cloud in place of AWS."""
    config = yaml.safe_load((Path(__file__).parents[1] / "cluster.yaml").read_text())
    config = prepare_config(config)  # `ray up` fills in these defaults.
    config["auth"] = {}
    config["provider"] = {
        "type": "external",
        "module": f"{__name__}.FolderCloud",
        "folder": str(folder),
        "disable_node_updaters": True,
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    return folder / "config.yaml"


def ordered(folder):
    """The tags of each machine, by its id."""
    return {file.stem: json.loads(file.read_text()) for file in Path(folder).glob("*.json")}


class FolderCloud(NodeProvider):
    def _machines(self):
        return {"head": _HEAD} | ordered(self.provider_config["folder"])

    def non_terminated_nodes(self, tag_filters):
        machines = self._machines()
        return [name for name, tags in machines.items() if tag_filters.items() <= tags.items()]

    def node_tags(self, node_id):
        return self._machines()[node_id]

    def is_running(self, node_id):
        return node_id in self._machines()

    def create_node(self, node_config, tags, count):
        for _ in range(count):
            draft = Path(self.provider_config["folder"], uuid.uuid4().hex)
            draft.write_text(json.dumps(tags))
            draft.rename(draft.with_suffix(".json"))

    def terminate_node(self, node_id):
        Path(self.provider_config["folder"], f"{node_id}.json").unlink(missing_ok=True)
