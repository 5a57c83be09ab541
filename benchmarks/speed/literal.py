"""PI-CCA's losses, written straight from the equations and left to autograd."""

import torch
from torch import Tensor

Covariances = tuple[Tensor, Tensor, Tensor]
K, H, RIDGE, FLOOR, ABSENT, ALPHA, BETA = 64, 256, 1e-3, 1e-5, 1e-3, 0.01, 0.01


class LiteralCertificate:
    """`image` and `text` are [B, d], and `views` [M, B, d]: one text for each sample."""

    def __init__(self, image: Tensor, text: Tensor, views: Tensor, sketches: tuple[Tensor, Tensor]) -> None:
        self.image_sketch, self.text_sketch = sketches
        self.running = covariances(image, text)
        self.rho, self.image, _ = self.geometry(self.running)
        self.text = self.view_projectors(image, views).mean(0)

    def __call__(self, image: Tensor, text: Tensor, views: Tensor) -> Tensor:
        """The loss. It also refreshes the certificate."""
        vv, tt, vt = (
            (1 - BETA) * a + BETA * b for a, b in zip(self.running, covariances(image, text), strict=True)
        )
        rho, q_image, q_text = self.geometry((vv, tt, vt))
        q_views = self.view_projectors(image, views)
        q_mean = q_views.mean(0)

        spectral = (rho - self.rho).square().sum() + 0.1 * (rho.sum() - self.rho.sum()) ** 2
        moments = sum(w * ((rho**p).sum() - (self.rho**p).sum()) ** 2 for w, p in ((0.2, 2), (0.1, 4)))
        subspace = (q_image - self.image).square().sum() / 2 + (q_text - self.text).square().sum() / 2
        invariance = (q_mean - self.text).square().sum() / 2 + (q_views - q_mean).square().sum() / (
            2 * len(views)
        )

        self.running = vv.detach(), tt.detach(), vt.detach()
        self.rho = self.rho.lerp(rho.detach(), ALPHA)
        self.image = self.image.lerp(q_image.detach(), ALPHA)
        self.text = self.text.lerp(q_mean.detach(), ALPHA)
        return spectral + moments + subspace + 0.2 * invariance

    def geometry(self, sigma: Covariances) -> tuple[Tensor, Tensor, Tensor]:
        vv, tt, vt = sigma
        u, rho, vh = torch.linalg.svd(inverse_root(vv) @ vt @ inverse_root(tt))
        present = rho[:K] > ABSENT
        image, text = self.image_sketch.T @ (u[:, :K] * present), self.text_sketch.T @ (vh[:K].T * present)
        return rho[:K] * present, image @ image.T, text @ text.T

    def view_projectors(self, image: Tensor, views: Tensor) -> Tensor:
        return torch.stack([self.geometry(covariances(image, view))[2] for view in views])


def covariances(image: Tensor, text: Tensor) -> Covariances:
    v, t, count = image - image.mean(0), text - text.mean(0), len(image) - 1
    ridge = RIDGE * torch.eye(v.shape[1]).to(v)
    return v.T @ v / count + ridge, t.T @ t / count + ridge, v.T @ t / count


def inverse_root(matrix: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix)
    return vectors @ torch.diag(values.clamp_min(FLOOR).rsqrt()) @ vectors.T
