"""Trees grown from histograms of integer gradients, which sum to the same bits in any order."""
