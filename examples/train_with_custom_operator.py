"""Trains a small network whose first layer is a formula: the squared distance to each of some learned centres."""

import torch

import tilewright as tw
from tilewright import te


@tw.torch_operator
def distances(points, centres):
    k = te.reduce_axis((0, points.shape[1]))

    def element(i, j):
        gap = points[i, k] - centres[j, k]
        return te.sum(gap * gap, axis=k)

    return te.compute((points.shape[0], centres.shape[0]), element)


class RadialNetwork(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.centres = torch.nn.Parameter(torch.randn(16, 2))
        self.classify = torch.nn.Linear(16, 2)

    def forward(self, points):
        return self.classify(torch.exp(-distances(points, self.centres)))


def main():
    torch.manual_seed(0)
    doubles = [torch.randn(rows, 3, dtype=torch.float64, requires_grad=True) for rows in (5, 4)]
    assert torch.autograd.gradcheck(distances, doubles)

    points = torch.randn(512, 2)
    inside = (points.norm(dim=1) < 1.2).long()
    network = RadialNetwork()
    distances.tune(points, network.centres, seconds=3)
    optimiser = torch.optim.Adam(network.parameters(), lr=0.05)
    for _ in range(200):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(points), inside).backward()
        optimiser.step()

    compiled = tw.compile(network.eval(), (points,))
    accuracy = (compiled(points).argmax(1) == inside).float().mean().item()
    print(f"accuracy of the compiled network: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
