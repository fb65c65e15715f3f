// KServe's protocol and the server's limits, on a graph that looks up rows.
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <unistd.h>

#include <future>

#include "onnx/graphs.h"
#include "serve/client.h"

namespace impel::test {
namespace {

using testing::HasSubstr;

constexpr const char* kInfer = "/v2/models/team/rows/infer";

class Protocol : public Serving {
 protected:
  // Row i is [i, i + 0.5].
  void start(const std::string& flags = "") {
    using namespace onnx::built;
    const Tensor table = reshape(arange(200, DType::F32) / 2, {100, 2});
    put("rows.onnx",
        to_bytes(model_of({.nodes = {{"Gather", {"table", "ids"}, {"rows"}}},
                           .initializers = {onnx::to_stored("table", table)},
                           .inputs = {onnx::built::port("ids", {-1}, onnx::Type::Int64)},
                           .outputs = {onnx::built::port("rows", {-1, 2})}})));
    serve("rows.onnx --name team/rows " + flags);
  }

  static Json lookup(const Json& ids) {
    return {{"inputs",
             {{{"name", "ids"}, {"datatype", "INT64"}, {"shape", {ids.size()}}, {"data", ids}}}}};
  }
};

TEST_F(Protocol, DescribesAndRunsAGraph) {
  start();
  EXPECT_THAT(get("/v2/health/ready"), answered(200));
  EXPECT_THAT(get("/v2/models/team/rows/versions/1/ready"), answered(200));
  EXPECT_EQ(get("/v2/models/team/rows").json()["outputs"],
            Json::parse(R"([{"name": "rows", "datatype": "FP32", "shape": [-1, 2]}])"));
  Json request = lookup({3, 7, 9});
  request["id"] = "mine";
  const Json answer = post_json(kInfer, request).json();
  EXPECT_EQ(answer["id"], "mine");
  EXPECT_EQ(answer["outputs"][0]["shape"], Json({3, 2}));
  EXPECT_EQ(answer["outputs"][0]["data"], Json({3, 3.5, 7, 7.5, 9, 9.5}));

  const std::string head = R"({"inputs": [{"name": "ids", "datatype": "INT64", "shape": [1],
      "parameters": {"binary_data_size": 8}}], "parameters": {"binary_data_output": true}})";
  const std::string length = fmt::format("Inference-Header-Content-Length: {}\r\n", head.size());
  const Answer binary = post(kInfer, head + bytes_of(Tensor({int64_t{4}}, {1})), length);
  EXPECT_THAT(binary.body, testing::EndsWith(bytes_of(Tensor({4.0, 4.5}, {2}))));
  EXPECT_THAT(binary.head,
              HasSubstr(fmt::format("Header-Content-Length: {}\r", binary.body.size() - 8)));
  EXPECT_THAT(post(kInfer, head + "short", length), answered(400, "claims 8 bytes"));
  EXPECT_THAT(get("/metrics").body,
              HasSubstr(R"(impel_requests_total{route="/v2/models/NAME/infer",status="200"} 2)"));
}

TEST_F(Protocol, NamesEachMistake) {
  start();
  const auto with = [&](const char* key, const Json& value) {
    Json request = lookup({1, 2});
    request["inputs"][0][key] = value;
    return post_json(kInfer, request);
  };
  EXPECT_THAT(with("name", "idz"), answered(400, "but 'ids'"));
  EXPECT_THAT(with("datatype", "INT4"), answered(400, "Use BOOL"));
  EXPECT_THAT(with("shape", {3}), answered(400, "has 2 elements"));
  EXPECT_THAT(with("shape", {-2}), answered(400, "shape"));
  EXPECT_THAT(with("shape", {1LL << 40, 1LL << 40}), answered(400));
  EXPECT_THAT(with("data", {1, 2.5}), answered(400, "not INT64"));
  EXPECT_THAT(with("data", {1, 100}), answered(400, "100"));
  EXPECT_THAT(post(kInfer, R"({"inputs": []})"), answered(400, "'ids' is missing"));
  EXPECT_THAT(post(kInfer, R"({"inputs": [3]})"), answered(400));
  EXPECT_THAT(post(kInfer, "{"), answered(400, "not valid JSON"));
  EXPECT_THAT(post("/v2/models/other/infer", "{}"), answered(404, "'team/rows'"));
  EXPECT_THAT(get("/nothing%0A"), answered(404, "no route"));
  EXPECT_THAT(get(kInfer), answered(405));
  EXPECT_THAT(post("/predict", "x"), answered(400, "lists its inputs"));
  EXPECT_THAT(post("/v1/completions", R"({"prompt": "a"})").json()["error"]["message"],
              "this model does not write text");
  EXPECT_THAT(ask("NONSENSE\r\n\r\n"), answered(400, "malformed"));
  EXPECT_THAT(run(fmt::format("serve rows.onnx --port {}", port)), refused("already in use"));
  EXPECT_THAT(run("serve rows.onnx --port 0 --queue 0"), refused("--queue"));
  EXPECT_THAT(run("serve absent.onnx --port 0"), refused("absent.onnx"));
}

TEST_F(Protocol, KeepsClientsApartWhateverTheOthersSend) {
  start();
  std::vector<std::future<void>> clients;
  clients.reserve(8);
  for (int client = 0; client < 8; ++client) {
    clients.push_back(std::async(std::launch::async, [this, client] {
      for (int turn = 0; turn < 12; ++turn) {
        const int id = client * 12 + turn;
        const Answer answer = post_json(kInfer, lookup({client == 0 ? 1000 : id, 1, 2}));
        ASSERT_THAT(answer, answered(client == 0 ? 400 : 200));
        if (client > 0) {
          EXPECT_EQ(answer.json()["outputs"][0]["data"], Json({id, id + 0.5, 1, 1.5, 2, 2.5}));
        }
      }
    }));
  }
}

TEST_F(Protocol, AsksForItsKeyButOnTheHealthRoutes) {
  start("--api-key secret");
  EXPECT_THAT(get("/v2/health/live"), answered(200));
  for (const char* path : {"/v2", "/metrics", "/v1/models", "/v2/models/other", "/nothing"}) {
    for (const char* key :
         {"", "Authorization: Bearer secre\r\n", "Authorization: Bearer secretBearer secret\r\n"}) {
      EXPECT_THAT(get(path, key), answered(401)) << path << key;
    }
  }
  EXPECT_THAT(post(kInfer, lookup({1}).dump(), "Authorization: Bearer secret\r\n"), answered(200));
  // The body of a request that is refused must not be taken for the next one.
  const std::string inner = "GET /v2/health/live HTTP/1.1\r\n\r\n";
  const Answer answer = ask(
      fmt::format("POST /predict HTTP/1.1\r\nContent-Length: {}\r\n\r\n{}", inner.size(), inner));
  EXPECT_THAT(answer, testing::AllOf(answered(401), testing::Not(answered(401, "live"))));
}

TEST_F(Protocol, BoundsBodiesWaitsAndConnections) {
  start("--max-body 1KiB --timeout 1 --connections 3");
  EXPECT_THAT(post(kInfer, std::string(1025, ' ')), answered(413, "1.0 KiB"));
  const std::string chunked = fmt::format(
      "POST {} HTTP/1.1\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n", kInfer);
  const auto chunk = [](const std::string& text) {
    return fmt::format("{:x}\r\n{}\r\n", text.size(), text);
  };
  EXPECT_THAT(ask(chunked + chunk(lookup({1}).dump()) + chunk("")), answered(200));
  EXPECT_THAT(
      ask(chunked + chunk(std::string(1000, ' ')) + chunk(std::string(100, ' ')) + chunk("")),
      answered(413));
  EXPECT_THAT(ask(fmt::format("POST {} HTTP/1.1\r\nContent-Length: -1\r\n\r\n", kInfer)),
              answered(400, "length"));
  EXPECT_THAT(get("/v2", "X: " + std::string(70'000, 'x') + "\r\n"), answered(400, "too long"));

  std::array<Socket, 3> slow{Socket(port), Socket(port), Socket(port)};
  for (const Socket& socket : slow)
    socket.send(fmt::format("POST {} HTTP/1.1\r\nContent-Length: 9\r\n\r\n{{", kInfer));
  EXPECT_THAT(get("/v2"), answered(503, "too many connections"));
  EXPECT_THAT(slow[0].finish(), answered(408));
}

TEST_F(Protocol, AnswersOnDescriptorsThatSelectCannotWatch) {
  rlimit files{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &files), 0);
  files.rlim_cur = rlim_t{2} * FD_SETSIZE;
  if (setrlimit(RLIMIT_NOFILE, &files) != 0) GTEST_SKIP() << "too few files may be open";
  // The server inherits these, so its own come after them.
  std::vector<int> held{dup(STDERR_FILENO)};
  while (held.back() >= 0 && held.back() < FD_SETSIZE + 16) held.push_back(dup(STDERR_FILENO));
  start();
  for (const int descriptor : held) close(descriptor);
  EXPECT_THAT(post_json(kInfer, lookup({1})), answered(200, "1.5"));
}

}  // namespace
}  // namespace impel::test
