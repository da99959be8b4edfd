"""`jaxbandits design`: a trial's file, and the page that reports on it."""
