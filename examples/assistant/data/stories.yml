version: "3.1"

stories:
  - story: A complaint goes to the manager
    steps:
      - intent: complain
      - action: utter_offer_manager
      - intent: affirm
      - action: utter_told_manager

  - story: A complaint goes no further
    steps:
      - intent: complain
      - action: utter_offer_manager
      - intent: deny
      - action: utter_left_it
