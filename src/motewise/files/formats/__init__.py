"""From bytes to a table of cells: text files and workbooks."""
