"""Lesson 10. A trained network's last hidden layer is a good set of features for another task.

This is ResNet-18 (He, Zhang, Ren and Sun 2016) with weights trained on ImageNet's photographs
(Wightman, Touvron and Jégou 2021), a download of 47 MB. A linear model learns from a few labelled
images, once on their pixels and once on the network's 512 features. On digits, pixels win while
every image is neatly centred. The features win by far when it is not.
"""

import matplotlib.pyplot as plt
import numpy as np
from image_data import folder_argument, load_images, off_centre
from safetensors.numpy import load_file
from scipy.ndimage import zoom

import tinygrad_nn as tn
from tinygrad_nn import losses, nn, optim

LABELS_PER_CLASS = [1, 2, 5, 10, 20]


class Block(nn.Module):
    """Two convolutions, which learn what to add to their input."""

    def __init__(self, n_in, n_out, stride=1):
        self.conv1, self.bn1 = nn.Conv2d(n_in, n_out, 3, stride, 1, bias=False), nn.BatchNorm(n_out)
        self.conv2, self.bn2 = nn.Conv2d(n_out, n_out, 3, 1, 1, bias=False), nn.BatchNorm(n_out)
        shrink = [nn.Conv2d(n_in, n_out, 1, stride, bias=False), nn.BatchNorm(n_out)]
        self.downsample = nn.Sequential(*shrink if stride > 1 else [])

    def forward(self, x):
        change = self.bn2(self.conv2(tn.relu(self.bn1(self.conv1(x)))))
        return tn.relu(self.downsample(x) + change)


class ResNet18(nn.Module):
    """From images to 512 features. `fc` turns those into scores for ImageNet's 1,000 classes."""

    def __init__(self):
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm(64)
        self.pool = nn.MaxPool2d(3, 2, 1)
        self.layer1 = [Block(64, 64), Block(64, 64)]
        self.layer2 = [Block(64, 128, stride=2), Block(128, 128)]
        self.layer3 = [Block(128, 256, stride=2), Block(256, 256)]
        self.layer4 = [Block(256, 512, stride=2), Block(512, 512)]
        self.fc = nn.Linear(512, 1000)

    def forward(self, x):
        x = self.pool(tn.relu(self.bn1(self.conv1(x))))
        for block in self.layer1 + self.layer2 + self.layer3 + self.layer4:
            x = block(x)
        return x.mean(axis=(2, 3))


def download():
    from huggingface_hub import hf_hub_download

    return load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))


def resnet18(pytorch_weights):
    """PyTorch differs in a Sequential's paths, and in storing a Linear's weight transposed."""
    weights = {k.replace("downsample", "downsample.layers"): v for k, v in pytorch_weights.items()}
    net = ResNet18()
    net.load_state_dict(weights | {"fc.weight": weights["fc.weight"].T})
    return net.eval()


def features(net, images, size=64):
    """Enlarge grey images, give them ImageNet's three channels and scale, and run the network."""
    large = np.array([zoom(image, size / len(image), order=1) for image in images[:, 0]])[:, None]
    mean, spread = np.reshape([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], (2, 3, 1, 1))
    batches = np.array_split(large, len(large) // 64 + 1)
    return np.concatenate([net.predict((batch - mean) / spread) for batch in batches])


def few_label_accuracy(X, y, X_test, y_test, per_class, rng):
    rows = np.concatenate([rng.permutation(np.flatnonzero(y == k))[:per_class] for k in range(10)])
    centre, scale = X[rows].mean(axis=0), X[rows].std()
    model = nn.Linear(X.shape[1], 10)
    optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=0.05)
    options = {"epochs": 100, "batch_size": len(rows), "progress": False}
    tn.fit(model, (X[rows] - centre) / scale, y[rows], losses.cross_entropy, optimizer, **options)
    return np.mean(model.predict((X_test - centre) / scale).argmax(axis=1) == y_test)


def main(folder=None, count=500, draws=5):
    tn.seed(0)
    net, rng = resnet18(download()), np.random.default_rng(0)
    (X, y), (X_test, y_test) = ((X[:count], y[:count]) for X, y in load_images(folder))
    figure, axes = plt.subplots(1, 2, figsize=(8, 3.4), sharey=True, layout="constrained")
    print(f"{'labels for each class':29}" + "".join(f"{n:6}" for n in LABELS_PER_CLASS))
    results = {}
    for ax, place, room in (axes[0], "centred", 0), (axes[1], "off centre", X.shape[2] // 2):
        images = off_centre(np.concatenate([X, X_test]), room, rng)
        inputs = {"pixels": images.reshape(2 * count, -1), "features": features(net, images)}
        for name, rows in inputs.items():
            data = rows[:count], y, rows[count:], y_test
            results[place, name] = accuracy = [
                np.mean([few_label_accuracy(*data, per_class, rng) for _ in range(draws)])
                for per_class in LABELS_PER_CLASS
            ]
            print(f"{place:12}{name:17}" + "".join(f"{share:6.0%}" for share in accuracy))
            ax.plot(LABELS_PER_CLASS, accuracy, "o-", label=name)
        ax.set(title=f"Images {place}", xlabel="labels for each class", xticks=LABELS_PER_CLASS)
    axes[0].set(ylabel="test accuracy", ylim=(0, 1))
    axes[0].legend(title="a linear model on")
    figure.savefig("10_networks_as_features.png")
    return results


if __name__ == "__main__":
    main(folder_argument(__doc__))
