import pytest


@pytest.fixture
def module_of(torch):
    """Makes a module whose `forward` is the given function."""
    return lambda forward: type("Case", (torch.nn.Module,), {"forward": forward})()


@pytest.fixture
def network(torch, module_of):
    """TVM's importer turns the 0.25 in the submodule `scale` into an integer."""
    nn = torch.nn

    def forward(self, x):
        features = self.features(x)
        return self.head(features + self.scale(features))

    model = module_of(forward)
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.Flatten()
    model.features = nn.Sequential(*layers, nn.Linear(144, 8))
    model.scale = module_of(lambda self, x: (x > 0).sum(1, keepdim=True) * 0.25)
    model.head = nn.Linear(8, 2)
    return model.eval(), torch.randn(2, 3, 8, 8)
