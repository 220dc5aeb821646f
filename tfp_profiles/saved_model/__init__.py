"""The exported model: manifest, signatures, export and local execution."""
