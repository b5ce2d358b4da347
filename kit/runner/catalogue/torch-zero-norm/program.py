import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.linalg.vector_norm(x, 0)


example = (torch.tensor([0.0, 2.0]),)
program = torch.export.export(Model(), example)
