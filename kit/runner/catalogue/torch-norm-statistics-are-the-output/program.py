import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.native_layer_norm(x, [3], None, None, 1e-5)


example = (torch.arange(6.0).reshape(2, 3),)
program = torch.export.export(Model(), example)
