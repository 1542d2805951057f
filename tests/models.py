"""A model of each published method, good for nothing but giving the same row every time."""

import numpy as np
import torch

from rnfl_ray.core.geometry import Stated
from rnfl_ray.core.photo import Disc, DiscPhoto
from rnfl_ray.methods.lookup import make_method
from rnfl_ray.methods.model import Model
from rnfl_ray.methods.networks.loop import Job, train
from rnfl_ray.methods.networks.weights import pack_weights
from rnfl_ray.methods.photo_method import PhotoMethod
from rnfl_ray.methods.runtimes.torch_runtime import TorchRuntime
from rnfl_ray.steps.chain import Steps
from tests.photos import eye_with_defects

MIDDLE = Disc(127.5, 127.5, 122)
SMALL_BACKBONE = {"backbone": "test_resnet", "pretrained": False, "views": 1, "trials": 5}
QUICK = {
    "rnfl-net": {},
    "unet-edt": {},
    "regional-cnn": {},
    "hybrid-svm": SMALL_BACKBONE | {"view": "disc"},
    "texture": {},
}


def simulated_eyes(count):
    rng = np.random.default_rng(1)
    made = (eye_with_defects(rng) for _ in range(count))
    return [(DiscPhoto(rgb, MIDDLE, MIDDLE, False), labels) for rgb, labels in made]


def trained_without_ray(name, settings, eyes):
    labels, rng = [row for _, row in eyes], np.random.default_rng(0)
    method = make_method(name, settings | make_method(name, settings).settings_for(labels))
    examples, numbers = [method.example(*eye, rng) for eye in eyes], list(range(len(eyes)))
    job = Job(method, examples.__getitem__, numbers, [], 0, method.pretrained_weights(), numbers)
    *_, state = train(job)
    return Model(name, method, pack_weights([state["weights"]]))


def untrained_models(folder, quick=QUICK):
    """Their folders."""
    torch.manual_seed(0)
    for name, settings in quick.items():
        method = make_method(name, settings)
        if isinstance(method, PhotoMethod):
            model = trained_without_ray(name, settings | {"epochs": 1}, simulated_eyes(6))
        else:
            model = Model(name, method, pack_weights([method.network().state_dict()]))
        model.save(folder / name)
    return [str(folder / name) for name in quick]


def half_precision_row(model, content):
    """The row as a GPU would give it."""
    steps = Steps([model])
    ((record, inputs),) = steps.prepare(content, Stated(), Stated())
    runtime = TorchRuntime(model, use_gpu=False, threads=1, dtype=torch.float16)
    outputs = {name: values[0] for name, values in runtime(inputs[model.name][None]).items()}
    return steps.measure(record, {model.name: outputs}, model.name).row
