version: "3.1"

intents: [greet, goodbye, book_table, ask_train, inform, stop, ask_hours, complain, affirm, deny, search_history, chat]

entities: [day, people, time]

slots:
  day:
    type: text
    influence_conversation: false
    mappings:  # dialogx recalls a day from a message with any of these intents
      - {type: from_entity, entity: day, intent: book_table}
      - {type: from_entity, entity: day, intent: [ask_train, inform], conditions: [active_loop: table_form]}
  people:
    type: text
    influence_conversation: false
    mappings:
      - {type: from_entity, entity: people, intent: book_table}
      - {type: from_entity, entity: people, intent: [ask_train, inform], conditions: [active_loop: table_form]}
  time:
    type: text
    influence_conversation: false
    mappings:
      - {type: from_entity, entity: time, intent: book_table}
      - {type: from_entity, entity: time, not_intent: chat, conditions: [active_loop: table_form]}

forms:
  table_form:
    required_slots: [day, people, time]

actions: [action_search_history]

responses:
  utter_greet:
    - text: Hello! I can book you a table, or we can just talk.
  utter_goodbye:
    - text: Goodbye!
  utter_hours:
    - text: We are open every day from noon until ten.
  utter_ask_day:
    - text: For which day?
  utter_ask_people:
    - text: For how many people?
  utter_ask_time:
    - text: At what time?
  utter_trains:
    - text: Trains run every half hour, and the station is next door.
  utter_booked:
    - text: "Booked: a table for {people} on {day} at {time}."
  utter_stopped:
    - text: All right, no booking.
  utter_offer_manager:
    - text: I am sorry to hear that. Shall I tell the manager?
  utter_told_manager:
    - text: I have told the manager.
  utter_left_it:
    - text: All right, I will leave it.
  utter_dialogx:  # dialogx writes this response; the text is sent only if it cannot
    - text: Sorry, I can't answer that right now.

session_config:
  session_expiration_time: 60
  carry_over_slots_to_new_session: false
