import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x.argmax()


example = (torch.tensor([float("nan"), 1.0]),)
program = torch.export.export(Model(), example)
