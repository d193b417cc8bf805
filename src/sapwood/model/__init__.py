"""The one tree model, the engines that predict with it, and its file."""
