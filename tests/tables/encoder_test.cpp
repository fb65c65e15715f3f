#include <fmt/core.h>

#include <cmath>
#include <regex>

#include "data/table/cells.h"
#include "data/table/text_file.h"
#include "formats/scratch.h"
#include "impel/table.h"

namespace impel::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Cells, NumbersAreReadInEachNotation) {
  const std::optional<double> no;
  const std::tuple<const char*, std::optional<double>, std::optional<double>> cases[] = {
      {" -1.5e3 ", -1500, no},
      {"1,5", no, 1.5},
      {"1,234", 1234, 1.234},
      {"0.123", 0.123, no},
      {"1234.567", 1234.567, no},
      {"1.234,5", no, 1234.5},
      {"1\u202f234,5", no, 1234.5},
      {"1\u2019234", 1234, 1234},
      {"12,34,567", 1234567, no},
      {"($1,200.50)", -1200.5, no},
      {"\u2212７", -7, -7},
      {"12,5 kg", no, 12.5},
      {"12.5-", -12.5, no},
      {"1,23,4", no, no},
      {"1.2.3", no, no},
      {"inf", no, no},
      {"1e39", no, no},
      {"about 3", no, no},
      {"3-4", no, no},
      {"$", no, no},
      {"-", no, no}};
  for (const auto& [cell, american, european] : cases) {
    EXPECT_EQ(data::read_number(cell).american, american) << cell;
    EXPECT_EQ(data::read_number(cell).european, european) << cell;
  }
}

// The names of folders are tried as numbers, and may be in any encoding, such as GBK here.
TEST(Cells, BytesThatAreNotUtf8AreNoNumber) {
  const std::vector<char> bytes{'\xb0', '\xa1'};
  EXPECT_EQ(data::to_number({bytes.data(), bytes.size()}), std::nullopt);
}

TEST(Cells, DatesAreReadInEachSpelling) {
  const auto seconds = [](const char* cell) {
    const data::Reading reading = data::read_date(cell);
    EXPECT_FALSE(reading.is_ambiguous()) << cell;
    return reading.american ? reading.american : reading.european;
  };
  constexpr double kDay = 1706659200;
  for (const char* cell : {"2024-01-31", "2024/1/31", "31/01/2024", "1/31/24", "31.01.2024",
                           "31-Jan-24", "Wed, January 31st, 2024", "20240131", "45322",
                           "2024年1月31日", "1/31/2024 12:00 AM", "2024-01-30T19:00:00-05:00"}) {
    EXPECT_EQ(seconds(cell), kDay) << cell;
  }
  for (const char* cell : {"2024-01-31T18:00Z", "31 Jan 2024 6:00:00 pm", "45322.75"}) {
    EXPECT_EQ(seconds(cell), kDay + 18 * 3600) << cell;
  }
  for (const char* cell : {"2023-02-29", "13/13/2024", "1.2.10", "May", "25:00", "1 2 2024", ":"}) {
    EXPECT_EQ(seconds(cell), std::nullopt) << cell;
  }
}

class Tables : public Scratch {
 protected:
  TableData load(const std::string& text, TableOptions options = {}) {
    notices.clear();
    options.on_notice = [this](std::string_view line) { notices.append(line).append("\n"); };
    return load_table(put("a.csv", text), options);
  }

  // With all of its rows for training.
  TableEncoder fit(const std::string& text, TableOptions options = {}) {
    options.validation = folder / "a.csv";
    return load(text, options).encoder;
  }

  std::vector<float> encode(const TableEncoder& encoder, const std::string& text) const {
    return encoder.read_inputs(put("b.csv", text)).to_vector();
  }

  static std::string orders() {
    constexpr std::array kCities{"Zürich", "New York", "NA"};
    std::string text = "order,unit price,placed,city,y\n";
    for (int i = 0; i < 40; ++i) {
      const uint64_t bits = random_bits(1, i);
      const std::string price = fmt::format("{}.{:03}", bits % 9000, bits / 7 % 1000);
      text += fmt::format("{},{},2023-{:02}-{:02},{},{}\n", 100 + i, i % 9 == 0 ? "NA" : price,
                          1 + bits % 12, 1 + bits / 12 % 28, kCities.at(bits / 5 % 3),
                          i % 2 == 0 ? "won" : "lost");
    }
    return text;
  }

  std::string notices;
};

TEST_F(Tables, EncodeEachKindOfColumn) {
  const TableEncoder encoder =
      fit("size,Name,colour,same,UserID,y\n"
          "1,Ann,red,7,31,0.5\n3,Bo,red,7,5,1.5\n,Cy,blue,7,77,0.5\n1,Di,blue,7,12,1.5\n"
          "3,Ed,red,7,90,0.5\n?,Flo,pink,7,2,1.5\n");
  EXPECT_THAT(notices, HasSubstr("in nearly every row: 'Name', 'UserID'\n"));
  EXPECT_THAT(notices, HasSubstr("the same in every row: 'same'\n"));
  EXPECT_THAT(encoder.labels(), ElementsAre());
  EXPECT_EQ(encoder.value_of(1), 1.5);
  // Red, blue, the size, and whether it is missing.
  EXPECT_THAT(encode(encoder, "COLOUR,extra,Size\nBlue,a,4\nmauve,b,NA\n"),
              ElementsAre(0, 1, 2, 0, 0, 0, 0, 1));
  EXPECT_THAT(error_of([&] { return encode(encoder, "color,size\nred,1\n"); }),
              names(folder / "b.csv", "has no column \"colour\". Did you mean 'color'?"));
}

TEST_F(Tables, DatesGiveTheirCycles) {
  const TableEncoder encoder = fit(orders());
  const std::vector<float> two =
      encode(encoder, "unit price,placed,city\n1,2023-03-01,NA\n1,2023-03-08,NA\n");
  // After the three numbers of the city come the time, its place in the year, and in the week.
  const auto later = std::span(two).subspan(encoder.features());
  EXPECT_GT(later[3], two[3]);
  EXPECT_NEAR(later[4] * two[4] + later[5] * two[5], std::cos(2 * M_PI * 7 / 365.2425), 1e-6);
  EXPECT_NEAR(later[6] * two[6] + later[7] * two[7], 1, 1e-6);
}

TEST_F(Tables, OnlyTrainingRowsAreFitted) {
  const auto text = [](const std::vector<int64_t>& wild) {
    std::string rows = "x,kind,y\n";
    for (int i = 0; i < 30; ++i) {
      rows += std::ranges::count(wild, i) > 0 ? "1e9,odd,-7.5\n"
                                              : fmt::format("{}.5,k{},{}.5\n", i * i, i % 2, i);
    }
    return rows;
  };
  const TableData plain = load(text({}));
  std::vector<int64_t> held_out;
  for (int64_t i = 0; i < plain.split.validation->size(); ++i) {
    const float y = read_batch(*plain.split.validation, {&i, 1})[1].to_vector()[0];
    held_out.push_back(static_cast<int64_t>(plain.encoder.value_of(y)));
  }
  ASSERT_EQ(held_out.size(), 6);
  EXPECT_EQ(load(text(held_out)).encoder.to_json(), plain.encoder.to_json());
}

TEST_F(Tables, AreTheSameHoweverTheyAreSaved) {
  const auto fingerprints = [&](const std::string& text) {
    const Split split = load(text).split;
    return std::pair(split.train->fingerprint(), split.validation->fingerprint());
  };
  const auto clean = fingerprints(orders());
  const std::vector<std::vector<std::pair<const char*, const char*>>> ways{
      {{"\n", "\r\n"}, {"^order", "\uFEFForder"}},
      {{",", "\t"}},
      {{",", ";"}, {"\\.", ","}},
      {{",", ";"}, {"\\.", ","}, {";(\\d)(\\d{3}),", ";$1.$2,"}},
      {{",(\\d)(\\d{3}\\.\\d+)", ",\"$$$1,$2\""}},
      {{"New York", "\"new\nyork\""}, {"Zürich", " ZU\u0308RICH"}},
      {{"^order", "Orders, 2023\n\norder"}, {"won\n", "won\n,,,,\n\n"}},
      {{"^order", "Keys,,Details,,\norder"}},
      {{"unit price,placed,city,y", " Unit_Price ,PLACED,City , Y"}},
      {{"2023-(..)-(..)", "$2/$1/2023"}},
      {{"2023-(..)-(..)", "$1/$2/23"}},
      {{"2023-03-(..)", "$1 Mar 2023"}, {"2023-(..)-(..)", "$2.$1.2023"}},
      {{",NA,2023", ",#N/A,2023"}, {"NA,won", ",Won."}, {"NA", "null"}},
      {{"(.*),(.*),(.*),(.*),(.*)", "$5,$4,$3,$2,$1,"}},
      {{"won\n", "won\n7,1,2020-01-01,Oslo,\n"}}};
  for (const auto& way : ways) {
    std::string text = orders();
    for (const auto& [from, to] : way) text = std::regex_replace(text, std::regex(from), to);
    ASSERT_NE(text, orders());
    EXPECT_EQ(fingerprints(text), clean) << text;
  }
}

TEST_F(Tables, AmbiguousCellsFollowTheColumnThenTheTableThenTheTraining) {
  const auto mean = [&](const std::string& text) { return fit(text).value_of(0); };
  EXPECT_EQ(mean("x,y\n1,1.250\n2,1.750\n"), 1.5);
  EXPECT_EQ(mean("x;y\n1;1,250\n2;1,75\n"), 1.5);
  EXPECT_EQ(mean("x;y\n1,5;1.250\n2;1.750\n3;1.500\n"), 1500);
  EXPECT_EQ(mean("x,y\n1.5,\"1,250\"\n2,\"1,750\"\n3,\"1,500\"\n"), 1500);

  const TableEncoder fitted = fit("day,y\n31/01/2024,a\n01/03/2024,b\n");
  const TableEncoder saved = TableEncoder::from_json(fitted.to_json(), "impel.json");
  EXPECT_EQ(encode(saved, "day\n01/02/2024\n"), encode(fitted, "day\n2024-02-01\n"));
}

TEST_F(Tables, TheTargetTellsTheTask) {
  const auto labels = [&](const char* name, const char* pattern, int kinds,
                          TableOptions options = {}) {
    std::string text = fmt::format("x,{}\n", name);
    for (int i = 0; i < 100; ++i) {
      text += fmt::format("{}.5,{}\n", i, fmt::format(fmt::runtime(pattern), i % kinds));
    }
    return fit(text, std::move(options)).labels();
  };
  EXPECT_THAT(labels("y", "{}.0", 3), ElementsAre("0", "1", "2"));
  EXPECT_THAT(labels("y", "{}", 2, {.labels = {"no", "yes"}}), ElementsAre("no", "yes"));
  EXPECT_EQ(labels("y", "{}", 3, {.classify = false}).size(), 0);
  EXPECT_EQ(labels("y", "{}.5", 3).size(), 0);
  EXPECT_EQ(labels("y", "{}", 30).size(), 0);
  EXPECT_EQ(labels("y", "{}", 30, {.classify = true}).size(), 30);
  EXPECT_EQ(labels("label", "{}", 30).size(), 30);
  EXPECT_THAT(fit("x,y\n1,None\n2,Mild\n3,NA\n").labels(), ElementsAre("Mild", "None"));
  EXPECT_THAT(notices, HasSubstr("passed over 1 row with no 'y', from line 4"));
}

TEST_F(Tables, WithNoHeaderTheTargetMayBeLeftOut) {
  const TableEncoder encoder = fit("0,1.5,10\n1,2.5,30\n", {.target = "1"});
  EXPECT_THAT(encode(encoder, "2.5,10\n"), ElementsAre(1, -1));
  EXPECT_THAT(encode(encoder, "0,2.5,10\n"), ElementsAre(1, -1));
}

TEST_F(Tables, MistakesAreNamed) {
  const std::string five = "x,y\n1,a\n2,b\n3,a\n4,b\n5,a\n";
  const std::pair<std::string, const char*> cases[] = {
      {"x;y\n2;a\n1.234;b\n", "line 3, column 'x': \"1.234\" may have a mark of decimals or"},
      {"x,y\n\"1,234\",a\n7,b\n", "line 2, column 'x': \"1,234\" may have a mark of decimals or"},
      {"x,y\n01/02/2024,a\n03/03/2024,b\n", "line 2, column 'x': \"01/02/2024\" may have the day"},
      {"x,y\n13/1/2024,a\n1/13/2024,b\n1/2/2024,b\n", "line 4, column 'x': \"1/2/2024\" may have"},
      {five + "about 6,b\n", "line 7, column 'x': \"about 6\" is not a number"},
      {five + "6k,b\n", "line 7, column 'x': \"6k\" is not a number"},
      {five + "6\n", "line 7: has only 1 of the 2 columns"},
      {five + "Total,\n", "line 7: looks like a row of totals"},
      {"x,y\n1,a\n2,A\n", "every label is"},
      {"x,y\n1,2\n2,2.0\n", "every 'y' is 2"},
      {"x,y\n1,\n2,NA\n", "no row has a value in the column 'y'"},
      {"x,y\nAnn,a\nBo,b\n", "has nothing to learn 'y' from"},
      {"x,X,y\n1,2,a\n2,1,b\n", "several columns are named"},
      {"a,b\n1,2\n3,4\n", "Name it with --target"}};
  for (const auto& [text, cause] : cases) {
    const std::string& table = text;
    EXPECT_THAT(error_of([&] { return fit(table); }), names(folder / "a.csv", cause));
  }
}

TEST_F(Tables, DamageGivesAnErrorOrFiniteNumbers) {
  const std::string table = orders();
  const std::string json = fit(table).to_json();
  int refused = 0;
  for (uint64_t seed = 0; seed < 300; ++seed) {
    const auto attempt = [&] {
      const std::string text = seed % 2 == 0 ? corrupted(table, seed) : table;
      const TableEncoder encoder =
          seed % 2 == 0 ? fit(text) : TableEncoder::from_json(corrupted(json, seed), "impel.json");
      EXPECT_THAT(encode(encoder, text),
                  testing::Each(testing::AllOf(testing::Ge(-1e3), testing::Le(1e3))));
    };
    refused += error_of(attempt).empty() ? 0 : 1;
  }
  EXPECT_THAT(refused, testing::AllOf(testing::Gt(0), testing::Lt(300)));
}

}  // namespace
}  // namespace impel::test
