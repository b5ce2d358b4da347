import torch


class Model(torch.nn.Module):
    def forward(self, x, one):
        return torch.nn.functional.batch_norm(x, one.clone(), one.clone(), one, one, True, -1.0)


example = (torch.ones(2, 1, 1, 1), torch.ones(1))
program = torch.export.export(Model(), example)
