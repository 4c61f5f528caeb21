"""What a review or a head gives to other places: Markdown for a pull request, a status for a badge, a wheel."""
