version: "3.1"

# These examples are model-written.
nlu:
  - intent: greet
    examples: |
      - hi
      - hello
      - hey
      - good morning
      - good evening
      - hi there
      - hello again

  - intent: goodbye
    examples: |
      - bye
      - goodbye
      - see you later
      - good night
      - bye for now
      - see you soon

  - intent: book_table
    examples: |
      - I want to book a table
      - book a table
      - can I reserve a table?
      - I'd like to make a reservation
      - a table for [two](people) please
      - book a table for [4](people) on [Friday](day)
      - reserve a table for [tomorrow](day)
      - do you have a table free on [Sunday](day)?
      - a table for the same day as well
      - and a table for all of us, please
      - book a table at [19:30](time)

  - intent: ask_train
    examples: |
      - I need a train
      - is there a train on [Friday](day)?
      - I need a train for [two](people) on [Monday](day)
      - we want to take the train on [Saturday](day)
      - when do the trains run?
      - a train for [4](people) people, please

  - intent: inform
    examples: |
      - [Monday](day)
      - [Tuesday](day)
      - [Wednesday](day)
      - [Thursday](day) please
      - on [Friday](day)
      - this [Saturday](day)
      - on [Sunday](day)
      - [today](day)
      - [tomorrow](day)
      - [1](people)
      - [2](people)
      - [3](people)
      - [4](people) people
      - for [5](people)
      - [6](people) of us
      - [8](people)
      - just [one](people)
      - [two](people) people
      - [three](people)
      - [four](people)
      - [five](people)
      - we are [six](people)
      - [seven](people)
      - [eight](people)
      - [19:00](time)
      - at [12:30](time)
      - [7 pm](time)
      - around [8pm](time)

  - intent: stop
    examples: |
      - stop
      - cancel
      - cancel the booking
      - never mind
      - forget the table
      - stop the booking

  - intent: ask_hours
    examples: |
      - when are you open?
      - what are your opening hours?
      - when do you close?
      - are you open late?
      - what time do you open?
      - opening hours

  - intent: complain
    examples: |
      - I want to complain
      - the food was cold
      - the service was terrible
      - I have a complaint
      - the waiter was rude
      - my meal was awful

  - intent: affirm
    examples: |
      - yes
      - yes please
      - sure
      - yeah
      - please do
      - yes, go ahead

  - intent: deny
    examples: |
      - no
      - no thanks
      - nope
      - no, leave it
      - rather not
      - no need

  - intent: search_history
    examples: |
      - search our history for dessert
      - search the history for allergies
      - search our history
      - search my history for wine
      - history search for parking

  - lookup: day
    examples: |
      - Monday
      - Tuesday
      - Wednesday
      - Thursday
      - Friday
      - Saturday
      - Sunday
      - today
      - tomorrow

  - regex: people
    examples: |
      - (?<!:)\b(\d{1,2}|one|two|three|four|five|six|seven|eight)\b(?!:| ?[ap]m\b)

  - regex: time
    examples: |
      - \b\d{1,2}(:\d\d( ?[ap]m)?| ?[ap]m)\b
