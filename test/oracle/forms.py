"""Writes the same nine images in each form that NumPy, pickle, Hugging Face's datasets and Pillow give them."""

import io
import pickle
import struct
import zipfile

import datasets
import numpy as np
from common import FIXTURES
from PIL import Image, ImageOps
from pyarrow import parquet

FORMS = FIXTURES / "forms"
CLASSES = ["café", "cat", "train"]
SPLITS = {"train": range(6), "test": range(6, 9)}
# What undoes each EXIF orientation's turn.
STORED = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE", 6: "ROTATE_90", 7: "TRANSVERSE", 8: "ROTATE_270"}


def pixels(index, height=32, width=32):
    y, x, channel = np.ogrid[:height, :width, :3]
    return ((y // 4 * (5 + index) + x // 4 * (9 + 2 * channel) + 60 * channel + 11 * index) % 256).astype(np.uint8)


def encoded(image, kind="PNG", orientation=1, **settings):
    if orientation > 1:
        exif = Image.Exif()
        exif[0x0112] = orientation
        image, settings["exif"] = image.transpose(Image.Transpose[STORED[orientation]]), exif
    file = io.BytesIO()
    image.save(file, kind, **settings)
    return file.getvalue()


def write_zip(name, files):
    with zipfile.ZipFile(FORMS / name, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, contents in files.items():
            archive.writestr(zipfile.ZipInfo(path), contents, zipfile.ZIP_DEFLATED)


class Python2Pickler(pickle._Pickler):
    """The official files are from Python 2, whose strings have opcodes of their own."""

    def save_bytes(self, value):
        self.write(b"T" + struct.pack("<i", len(value)) + value)

    dispatch = {**pickle._Pickler.dispatch, bytes: save_bytes}


def pickled(value, protocol):
    file = io.BytesIO()
    (Python2Pickler(file, 2) if protocol == "python2" else pickle.Pickler(file, protocol)).dump(value)
    return file.getvalue()


def write_pickles(protocol, fine=False):
    def batch(indices):
        data = np.stack([pixels(index).transpose(2, 0, 1).ravel() for index in indices])
        labels = [np.int64(index % 3) if protocol == 4 else index % 3 for index in indices]
        return pickled({b"batch_label": b"batch", b"fine_labels" if fine else b"labels": labels, b"data": data}, protocol)

    meta = pickled({b"fine_label_names" if fine else b"label_names": [name.encode() for name in CLASSES]}, protocol)
    names = ["train", "test", "meta"] if fine else ["data_batch_1", "test_batch", "batches.meta"]
    files = zip(names, [*map(batch, SPLITS.values()), meta])
    write_zip(f"pickle-{protocol}{'-100' * fine}.zip", {f"cifar/{name}": contents for name, contents in files})


def write_parquet(compression):
    features = datasets.Features({"img": datasets.Image(), "label": datasets.ClassLabel(names=CLASSES)})
    files = {}
    for split, indices in SPLITS.items():
        columns = {"img": [Image.fromarray(pixels(index)) for index in indices], "label": [index % 3 for index in indices]}
        file = io.BytesIO()
        datasets.Dataset.from_dict(columns, features).to_parquet(file, batch_size=4)
        if compression:
            table, file = parquet.read_table(file), io.BytesIO()
            parquet.write_table(table, file, compression=compression)
        files[f"data/{split}-00000-of-00001.parquet"] = file.getvalue()
    write_zip(f"parquet-{compression or 'snappy'}.zip", files)


def write_pictures():
    files = {"__MACOSX/pets/train/cat/._1.png": b"\0\5\x16\7", "pets/.DS_Store": b"\0", "pets/README.txt": b"Pets"}
    for split, indices in SPLITS.items():
        for index in indices:
            image = Image.fromarray(pixels(index))
            image = [image, image.convert("RGBA"), image.quantize()][index % 3]
            assert (np.asarray(image.convert("RGB")) == pixels(index)).all()
            # macOS stores an accent apart from its letter.
            folder = CLASSES[index % 3].replace("é", "e\u0301" if split == "test" else "é")
            files[f"pets/{split}/{folder}/{index}.{'PNG' if index % 2 else 'png'}"] = encoded(image, orientation=index % 8 + 1)
    write_zip("pictures.zip", files)


def write_mixed():
    """Pictures that have to be changed, and what Pillow makes of each at 16×16."""
    image = lambda index, *size: Image.fromarray(pixels(index, *size))
    translucent = image(3, 16, 16).convert("RGBA")
    translucent.putalpha(image(4, 16, 16).convert("L"))
    files = [
        encoded(image(0, 16, 16), "JPEG"),
        encoded(image(1, 16, 16), "JPEG", 6, progressive=True),
        encoded(image(2, 16, 16).convert("L"), "JPEG"),
        encoded(translucent),
        encoded(translucent.convert("LA")),
        encoded(image(5, 16, 16).convert("1")),
        encoded(image(6, 48, 80), "JPEG", 8),
        encoded(image(7, 12, 8)),
    ]
    write_zip("mixed.zip", {f"{split}/{index % 2}/{index}.jpg": file for split in SPLITS for index, file in enumerate(files)})
    seen = [ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGBA") for file in files]
    on_white = [Image.alpha_composite(Image.new("RGBA", each.size, "white"), each).convert("RGB") for each in seen]
    fitted = [np.asarray(ImageOps.fit(each, (16, 16), Image.Resampling.BILINEAR)) for each in on_white]
    (FORMS / "mixed.bytes").write_bytes(np.stack(fitted).tobytes())


if __name__ == "__main__":
    FORMS.mkdir(exist_ok=True)
    arrays = {f"x_{split}": np.stack([pixels(index) for index in indices]) for split, indices in SPLITS.items()}
    np.savez_compressed(FORMS / "keras.npz", **arrays, **{f"y_{split}": np.array(indices) % 3 for split, indices in SPLITS.items()})
    for protocol in ["python2", 2, 4, 5]:
        write_pickles(protocol)
    write_pickles("python2", fine=True)
    for compression in [None, "zstd"]:
        write_parquet(compression)
    write_pictures()
    write_mixed()
