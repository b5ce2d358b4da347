import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x.sum(0) / x.shape[0]


example = (torch.arange(6.0).reshape(3, 2),)
program = torch.export.export(Model(), example, dynamic_shapes=[{0: torch.export.Dim.AUTO}])
