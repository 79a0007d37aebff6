"""The most that an input may hold. Each is checked before the slow work begins."""

MAX_QUESTION_CHARACTERS = 2000
MAX_PHOTO_PIXELS = 250_000_000  # phones reach 200 million
MAX_PHOTO_SIDE = 500_000
MAX_CAPTIONS_A_PHOTO = 200
MAX_UPLOAD_BYTES = 100_000_000
MAX_QUESTIONS_A_REQUEST = 100
MAX_TABLE_BYTES = 1_000_000_000
