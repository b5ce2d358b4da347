import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.interpolate(x, (2, 2), mode="bilinear", align_corners=True)


example = (torch.full((1, 1, 1, 1), 0.1, dtype=torch.float64),)
program = torch.export.export(Model(), example)
