"""Attention over prefix trees and matrix products, for both the sampler and the learner."""
