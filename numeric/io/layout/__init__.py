"""All inference of a file's layout: its delimiter, schema, header, data rows and summary rows."""
