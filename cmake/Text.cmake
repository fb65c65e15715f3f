# impel::text: tokenizers.
impel_find_needs(text)
impel_library(text
  TREES src/text
  PUBLIC impel::engine
  PRIVATE PkgConfig::PCRE2 PkgConfig::UTF8PROC)
