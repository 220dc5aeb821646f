"""The mathematics: basis, prior, likelihood, joint and encoder. No files and no flags."""
