"""What every layer uses: checks of options, the bases of models and components, and extras."""
