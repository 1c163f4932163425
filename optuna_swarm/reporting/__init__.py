"""Pages, figures, tables and output folders. Other packages may import these modules."""
