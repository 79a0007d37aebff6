"""Wikipedia abstracts as a source of text: a Lucene index, and a vector for each article."""
