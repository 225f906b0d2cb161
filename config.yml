# The Rasa configuration of examples/assistant. `make rasa-demo` trains it and opens it.
recipe: default.v1
assistant_id: dialogx-example
language: en

pipeline:
  - name: WhitespaceTokenizer
  - name: CountVectorsFeaturizer
    max_ngram: 2
  - name: CountVectorsFeaturizer
    analyzer: char_wb
    min_ngram: 3
    max_ngram: 4
  - name: RegexFeaturizer
    case_sensitive: false
  - name: RegexEntityExtractor
  - name: DIETClassifier
    entity_recognition: false
    number_of_transformer_layers: 0
    epochs: 100
    constrain_similarities: true
    random_seed: 1
  - name: FallbackClassifier
    threshold: 0.8  # high, so that a doubtful message is chat and not a wrong intent

policies:
  - name: MemoizationPolicy
    max_history: 5
  - name: RulePolicy
  - name: TEDPolicy
    max_history: 5
    epochs: 40
    constrain_similarities: true
    random_seed: 1
  - name: dialogx.components.DialogxPolicy
    intents: [nlu_fallback, chat]
