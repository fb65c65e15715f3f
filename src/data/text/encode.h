// From a corpus to a data set. Each sample is its ids and their length, and then:
//
//   classify, multi-label, regress, tag    type ids, and the labels
//   mask                                   the ids again, where they may be masked
//   continue, answer                       each next token, where it is to be learnt
//   translate                              the decoder's ids, and each next token
#pragma once
#include "data/text/corpus.h"
#include "impel/dataset.h"

namespace impel::data {

struct Encoder {
  Tokenizer tokenizer;
  std::vector<std::string> labels;
  std::string prefix;
  int64_t max_length = 0;
  int32_t pad_id = 0;
  int32_t decoder_start_id = 0;
};

struct Encoded {
  Split data;  ///< It has validation samples only if they were to be held out.
  int64_t truncated = 0;
};

/// What is held out is a fifth of the examples, by the seed, or the last tenth of running text.
[[nodiscard]] Encoded encode(const Corpus& corpus, const Encoder& encoder,
                             std::optional<uint64_t> seed_to_hold_out = {});

/// Running text, cut into windows. Its tokens are kept in a temporary file.
[[nodiscard]] Split encode_windows(const Corpus& corpus, const Encoder& encoder, bool holds_out);

/// Calls `use` with pieces of about a megabyte, which a tokenizer splits as it would the whole.
void for_each_piece(std::string_view text, const std::function<void(std::string_view)>& use);

}  // namespace impel::data
