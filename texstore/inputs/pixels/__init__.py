"""What is done to decoded samples before they are cut into tiles and described."""
