"""What leaves the portal and what comes in: Markdown, badges, bundles of reviews, and heads as packages."""
