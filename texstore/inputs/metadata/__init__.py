"""What files and arrays alike say of an image: its axes, its bands' names, its position and resolution."""
