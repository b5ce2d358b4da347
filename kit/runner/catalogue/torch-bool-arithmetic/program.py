import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x.isfinite()


example = (torch.tensor([1.0, float("inf")]),)
program = torch.export.export(Model(), example)
