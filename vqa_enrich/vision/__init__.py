"""Photos to features: image files, frozen encoders and feature statistics."""
