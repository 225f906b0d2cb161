slots:
  train-day:
    description: the day of the train
    values: &days [Monday, Friday, Sunday]
  train-people: {type: float, description: how many travel}
  table-day: {description: the day to eat out, values: *days}
  table-people: {type: float, description: how many eat}
  table-outside: {type: bool, description: whether to sit outside}
  table-place: the name of the restaurant
