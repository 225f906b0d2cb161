version: "3.1"

rules:
  - rule: Greet
    steps:
      - intent: greet
      - action: utter_greet

  - rule: Say goodbye
    steps:
      - intent: goodbye
      - action: utter_goodbye

  - rule: Give the opening hours
    steps:
      - intent: ask_hours
      - action: utter_hours

  - rule: Tell about trains
    steps:
      - intent: ask_train
      - action: utter_trains

  - rule: Search the history
    steps:
      - intent: search_history
      - action: action_search_history

  - rule: Start a booking
    steps:
      - intent: book_table
      - action: table_form
      - active_loop: table_form

  - rule: Finish a booking
    condition:
      - active_loop: table_form
    steps:
      - action: table_form
      - active_loop: null
      - slot_was_set:
          - requested_slot: null
      - action: utter_booked
      - action: action_session_start  # empties the slots; dialogx recalls across sessions
    wait_for_user_input: false

  - rule: Give up a booking
    condition:
      - active_loop: table_form
    steps:
      - intent: stop
      - action: action_deactivate_loop
      - active_loop: null
      - action: utter_stopped
