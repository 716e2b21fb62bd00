"""Writes fixtures/ops.json, optimizers.json and images.json: PyTorch's values and gradients for each operation."""

import torch
import torch.nn.functional as F
import torchvision.transforms.functional as TF
from common import expectations, generate, write_fixture


def first(x):
    return x.movedim(-1, 1)


def last(x):
    return x.movedim(1, -1)


def conv(t, stride=1, padding=0):
    return last(F.conv2d(first(t["x"]), first(t["w"]), stride=stride, padding=padding))


def batch_norm(t, training):
    return last(F.batch_norm(first(t["x"]), t["runningMean"], t["runningVariance"], t["gamma"], t["beta"], training))


def pool(function):
    return lambda t, size, stride=None, padding=0, ceil=False: last(
        function(first(t["x"]), size, stride, padding, ceil_mode=ceil)
    )


OPS = {
    "conv2d": conv,
    "convBiasAddRelu": lambda t, **args: F.relu(conv(t, **args) + t["bias"] + t["other"]),
    "convNormRelu": lambda t, **args: F.relu(batch_norm({**t, "x": conv(t, **args)}, False)),
    "linear": lambda t: F.linear(t["x"].flatten(1), t["w"].flatten(1), t["bias"]),
    "matmul": lambda t: t["x"] @ t["w"],
    "sum": lambda t, axes: t["x"].sum(axes),
    "mean": lambda t, axes: t["x"].mean(axes),
    "max": lambda t, axes: t["x"].amax(axes),
    "relu": lambda t: F.relu(t["x"]),
    "add": lambda t: t["x"] + t["other"],
    "multiply": lambda t: t["x"] * t["other"],
    "batchNorm": lambda t: batch_norm(t, True),
    "batchNormRelu": lambda t: F.relu(batch_norm(t, True)),
    "batchNormAddRelu": lambda t: F.relu(batch_norm(t, True) + t["other"]),
    "batchNormEvaluation": lambda t: batch_norm(t, False),
    "groupNormRelu": lambda t, groups: F.relu(last(F.group_norm(first(t["x"]), groups, t["gamma"], t["beta"]))),
    "maxPool": pool(F.max_pool2d),
    "averagePool": pool(F.avg_pool2d),
    "crossEntropy": lambda t: F.cross_entropy(t["x"], t["labels"].long(), reduction="none"),
}


def fixed(*shape, low=-1, high=1, **more):
    return {"shape": shape, "low": low, "high": high, **more}


def batched(*shape, **more):
    return fixed(*shape, batched=True, **more)


def norm_state(channels):
    return {
        "gamma": fixed(channels, low=0.5, high=1.5),
        "beta": fixed(channels),
        "runningMean": fixed(channels, state=True),
        "runningVariance": fixed(channels, low=0.5, high=2, state=True),
    }


def op_case(op, inputs, args={}, **conditions):
    """`spare` is the number of unused rows in the batch. A `large` case does not fit in one binding of 1 MiB."""
    inputs = {name: {**spec, "seed": 10 + index} for index, (name, spec) in enumerate(inputs.items())}

    def compute(dtype):
        t = {name: generate(spec).to(dtype) for name, spec in inputs.items()}
        targets = [name for name in t if name != "labels" and not inputs[name].get("state")]
        for name in targets:
            t[name].requires_grad_()
        y = OPS[op](t, **args)
        y.backward(generate({**fixed(*y.shape), "seed": 2}).to(dtype))
        state = {name: t[name] for name in t if inputs[name].get("state")}
        return {"y": y, **{f"{name}.gradient": t[name].grad for name in targets}, **state}

    shapes = ["×".join(map(str, inputs[name]["shape"])) for name in ("x", "w") if name in inputs]
    name = " ".join([op, *shapes, *(f"{key}={value}" for key, value in {**args, **conditions}.items())])
    return {"name": name, "op": op, "args": args, "inputs": inputs, **conditions, "expected": expectations(compute)}


def conv_case(x, w, stride=1, padding=0, **conditions):
    inputs = {"x": batched(*x), "w": fixed(*w, x[3])}
    return op_case("conv2d", inputs, {"stride": stride, "padding": padding}, **conditions)


def op_cases():
    yield conv_case((2, 8, 8, 16), (16, 3, 3), 1, 1)
    yield conv_case((3, 9, 7, 8), (12, 3, 3), 2, 1, spare=2)
    yield conv_case((1, 7, 9, 1), (5, 3, 3), 1, 1)
    yield conv_case((2, 11, 13, 3), (8, 7, 7), 2, 3, spare=1)
    yield conv_case((3, 7, 5, 5), (3, 5, 3), [1, 2], [2, 0], spare=5)
    yield conv_case((1, 10, 11, 5), (1, 2, 2), 3, 0, spare=3)
    yield conv_case((2, 7, 7, 16), (32, 1, 1), 2, 0)
    yield conv_case((2, 5, 6, 4), (7, 1, 1), 1, 2)
    yield conv_case((1, 3, 3, 68), (36, 3, 3), 1, 0)
    yield conv_case((5, 7, 5, 32), (64, 3, 3), 1, 1, spare=2)
    yield conv_case((1, 1, 1, 32), (32, 3, 3), 1, 1, spare=1)
    yield conv_case((2, 6, 9, 8), (4, 3, 3), 1, [3, 0], spare=1)
    yield conv_case((19, 32, 32, 16), (16, 3, 3), 1, 1, spare=21, large=True)
    yield conv_case((2, 5, 5, 192), (200, 3, 3), 1, 1, large=True)
    yield conv_case((2, 5, 5, 191), (157, 3, 3), 2, 1, spare=1, large=True)
    for channels, filters in ((3, 5), (32, 32)):
        operands = {"x": batched(3, 7, 6, channels), "w": fixed(filters, 3, 3, channels)}
        extra = {"bias": fixed(filters), "other": batched(3, 7, 6, filters)}
        yield op_case("convBiasAddRelu", {**operands, **extra}, {"padding": 1}, spare=1)
        yield op_case("convNormRelu", {**operands, **norm_state(filters)}, {"padding": 1}, spare=1)
    for x, outputs, conditions in (((1, 5), 3, {}), ((7, 64), 10, {"spare": 3}), ((2, 3, 3, 4), 8, {})):
        inputs = {"x": batched(*x), "w": fixed(outputs, *x[1:]), "bias": fixed(outputs)}
        yield op_case("linear", inputs, **conditions)
    yield op_case("linear", {"x": batched(3, 512), "w": fixed(1000, 512), "bias": fixed(1000)}, large=True)
    for rows, depth, columns in ((1, 1, 1), (33, 17, 65), (96, 128, 80)):
        yield op_case("matmul", {"x": batched(rows, depth), "w": fixed(depth, columns)}, spare=2)
    yield op_case("matmul", {"x": batched(5, 600), "w": fixed(600, 500)}, large=True)

    for op in ("sum", "mean", "max"):
        for shape, axes in (((3, 5, 7, 3), [1, 2]), ((3, 5, 7, 8), [0, 1, 2]), ((1, 1001), [1]), ((5, 3), [0, 1])):
            yield op_case(op, {"x": batched(*shape)}, {"axes": axes}, spare=2)
        for axes in ([0, 1, 2], [1, 2]):
            yield op_case(op, {"x": batched(21, 32, 32, 16)}, {"axes": axes}, spare=20, large=True)
    yield op_case("max", {"x": batched(4, 9, low=0, high=3, whole=True)}, {"axes": [1]})

    for shape, conditions in (
        ((1, 3, 5, 1), {}),
        ((3, 5, 3, 3), {"spare": 2}),
        ((2, 7, 7, 5), {"spare": 1}),
        ((5, 9, 9, 8), {"spare": 3}),
        ((6, 12), {}),
        ((21, 32, 32, 16), {"spare": 20, "large": True}),
    ):
        x, other = {"x": batched(*shape)}, {"other": batched(*shape)}
        yield op_case("relu", x, **conditions)
        for op in ("add", "multiply"):
            yield op_case(op, {**x, **other}, **conditions)
        for op in ("batchNorm", "batchNormRelu", "batchNormEvaluation"):
            yield op_case(op, {**x, **norm_state(shape[-1])}, **conditions)
        yield op_case("batchNormAddRelu", {**x, **other, **norm_state(shape[-1])}, **conditions)
    yield op_case("batchNorm", {"x": batched(8, 9, 9, 4, low=100, high=101), **norm_state(4)})
    for shape, groups in (((3, 5, 3, 8), 2), ((1, 3, 7, 3), 1)):
        affine = {"gamma": fixed(shape[3], low=0.5, high=1.5), "beta": fixed(shape[3])}
        yield op_case("groupNormRelu", {"x": batched(*shape), **affine}, {"groups": groups}, spare=2)

    for op in ("maxPool", "averagePool"):
        yield op_case(op, {"x": batched(1, 7, 9, 1)}, {"size": 2})
        yield op_case(op, {"x": batched(2, 7, 9, 3)}, {"size": 2, "ceil": True}, spare=1)
        yield op_case(op, {"x": batched(3, 9, 8, 8)}, {"size": 3, "stride": 2, "padding": 1}, spare=2)
        yield op_case(op, {"x": batched(2, 6, 5, 5)}, {"size": 3, "stride": 2, "padding": 1, "ceil": True})
        yield op_case(op, {"x": batched(2, 6, 6, 4, low=0, high=2, whole=True)}, {"size": 3, "stride": 1})
        yield op_case(op, {"x": batched(21, 32, 32, 16)}, {"size": 2}, spare=20, large=True)

    for batch, classes, scale, conditions in ((1, 3, 1, {}), (7, 10, 200, {"spare": 2}), (300, 1001, 5, {"large": True})):
        labels = batched(batch, low=0, high=classes, whole=True)
        yield op_case("crossEntropy", {"x": batched(batch, classes, low=-scale, high=scale), "labels": labels}, **conditions)


def make_optimizer(parameters, optimizer, lr, momentum, nesterov, weightDecay):
    if optimizer == "sgd":
        return torch.optim.SGD(parameters, lr, momentum, weight_decay=weightDecay, nesterov=nesterov)
    return {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[optimizer](parameters, lr, weight_decay=weightDecay)


def optimizer_case(optimizer, length, momentum=0, nesterov=False, weightDecay=0):
    options = {"optimizer": optimizer, "lr": 0.1, "momentum": momentum, "nesterov": nesterov, "weightDecay": weightDecay}
    weights, *gradients = [{**fixed(length), "seed": seed} for seed in range(20, 26)]

    def compute(dtype):
        start = generate(weights).to(dtype)
        w = start.clone().requires_grad_()
        stepper = make_optimizer([w], **options)
        for gradient in gradients:
            w.grad = generate(gradient).to(dtype)
            stepper.step()
        return {"update": w.double() - start.double()}

    name = f"{optimizer} length={length} momentum={momentum} nesterov={nesterov} weightDecay={weightDecay}"
    return {"name": name, "options": options, "weights": weights, "gradients": gradients, "expected": expectations(compute)}


def image_case(*shape):
    batch, height, width, channels = shape
    pixels = {**fixed(*shape, low=0, high=256, whole=True), "seed": 30}
    draws = [[(5 * i) % 9 - 4, (7 * i + 2) % 9 - 4, i % 2, 0] for i in range(batch)]
    mean, deviation = [0.25 + c / 8 for c in range(channels)], [0.5 - c / 16 for c in range(channels)]

    def compute(dtype):
        images = []
        for image, (dy, dx, flip, _) in zip(first(generate(pixels).to(dtype)) / 255, draws):
            cropped = TF.crop(TF.pad(image, 4), 4 + dy, 4 + dx, height, width)
            images.append(TF.normalize(TF.hflip(cropped) if flip else cropped, mean, deviation))
        return {"y": last(torch.stack(images))}

    case = {"name": "×".join(map(str, shape)), "pixels": pixels, "draws": draws, "mean": mean, "deviation": deviation}
    return {**case, "expected": expectations(compute)}


if __name__ == "__main__":
    write_fixture("ops", op_cases())
    write_fixture(
        "optimizers",
        [
            optimizer_case("sgd", 1),
            optimizer_case("sgd", 77, momentum=0.9, weightDecay=0.1),
            optimizer_case("sgd", 300_001, momentum=0.8, nesterov=True, weightDecay=0.1),
            optimizer_case("adam", 77),
            optimizer_case("adam", 77, weightDecay=0.1),
            optimizer_case("adamw", 300_001, weightDecay=0.1),
        ],
    )
    write_fixture("images", [image_case(1, 7, 5, 1), image_case(9, 9, 11, 3), image_case(4, 6, 7, 5), image_case(90, 32, 32, 3)])
