# The 30 slots of MultiWOZ 2.1, with model-written descriptions. They are text slots that list
# their usual values, since some labels of the data set are outside any such list.
slots:
  attraction-area:
    type: text
    description: the part of town to look for an attraction in
    values: [centre, north, south, east, west]
  attraction-name:
    type: text
    description: the name of the attraction
  attraction-type:
    type: text
    description: the kind of attraction
    values: [architecture, boat, cinema, college, concert hall, entertainment, multiple sports, museum, nightclub, park, swimming pool, theatre]
  hotel-area:
    type: text
    description: the part of town to stay in
    values: [centre, north, south, east, west]
  hotel-book day:
    type: text
    description: the day of the first night at the hotel
    values: [monday, tuesday, wednesday, thursday, friday, saturday, sunday]
  hotel-book people:
    type: text
    description: how many people stay at the hotel
    values: [1, 2, 3, 4, 5, 6, 7, 8]
  hotel-book stay:
    type: text
    description: how many nights to stay
    values: [1, 2, 3, 4, 5, 6, 7, 8]
  hotel-internet:
    type: text
    description: whether the hotel has free wifi
    values: ["yes", "no"]
  hotel-name:
    type: text
    description: the name of the hotel
  hotel-parking:
    type: text
    description: whether the hotel has free parking
    values: ["yes", "no"]
  hotel-pricerange:
    type: text
    description: how much the hotel may cost
    values: [cheap, moderate, expensive]
  hotel-stars:
    type: text
    description: the hotel's star rating
    values: [0, 1, 2, 3, 4, 5]
  hotel-type:
    type: text
    description: a hotel or a guest house
    values: [hotel, guest house]
  restaurant-area:
    type: text
    description: the part of town to eat in
    values: [centre, north, south, east, west]
  restaurant-book day:
    type: text
    description: the day to book a table for
    values: [monday, tuesday, wednesday, thursday, friday, saturday, sunday]
  restaurant-book people:
    type: text
    description: how many people the table is for
    values: [1, 2, 3, 4, 5, 6, 7, 8]
  restaurant-book time:
    type: text
    description: the time to book a table for
  restaurant-food:
    type: text
    description: the kind of food
  restaurant-name:
    type: text
    description: the name of the restaurant
  restaurant-pricerange:
    type: text
    description: how much the meal may cost
    values: [cheap, moderate, expensive]
  taxi-arriveby:
    type: text
    description: the time by which the taxi must arrive
  taxi-departure:
    type: text
    description: where the taxi picks up
  taxi-destination:
    type: text
    description: where the taxi goes to
  taxi-leaveat:
    type: text
    description: the time at which the taxi leaves
  train-arriveby:
    type: text
    description: the time by which the train must arrive
  train-book people:
    type: text
    description: how many train tickets
    values: [1, 2, 3, 4, 5, 6, 7, 8]
  train-day:
    type: text
    description: the day of the train
    values: [monday, tuesday, wednesday, thursday, friday, saturday, sunday]
  train-departure:
    type: text
    description: the station that the train leaves from
    values: [cambridge]
  train-destination:
    type: text
    description: the station that the train goes to
    values: [cambridge]
  train-leaveat:
    type: text
    description: the time after which the train leaves
