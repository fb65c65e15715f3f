# impel::text: tokenizers.
impel_find_needs(text REQUIRED)
impel_library(text
  TREES src/text
  PUBLIC impel::engine
  PRIVATE PkgConfig::IMPEL_libpcre2-8 PkgConfig::IMPEL_libutf8proc)
