rest:
