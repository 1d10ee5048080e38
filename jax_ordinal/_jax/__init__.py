"""What JAX leaves to its users: loops, tiles, memory and the forms that suit each platform."""
