"""What every layer uses: checks, the options, and the base of the components."""
