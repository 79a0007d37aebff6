"""Photos to features: image files, encoders and feature statistics."""
