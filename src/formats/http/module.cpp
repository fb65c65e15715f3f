#include "formats/http/module.h"

#include <curl/curl.h>
#include <openssl/evp.h>

#include <array>
#include <chrono>
#include <exception>
#include <new>
#include <stdexcept>

#include "base/ascii.h"

namespace impel::hub {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kPollMilliseconds = 50;
constexpr long kBufferBytes = 512 << 10;

template <auto release>
struct Release {
  void operator()(auto* pointer) const { release(pointer); }
};
template <class T, auto release>
using Owned = std::unique_ptr<T, Release<release>>;

Fault fault_of(CURLcode code) {
  switch (code) {
    case CURLE_OK: return Fault::None;
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_CONNECT:
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE: return Fault::NoConnection;
    default: return Fault::Interrupted;
  }
}

// One request, driven through the multi interface so that the caller is polled during silence too.
class Transfer {
 public:
  Transfer(CURLM* multi, const Request& request, BodySink sink)
      : multi_(multi), timeout_(request.timeout_seconds), sink_(sink), easy_(curl_easy_init()) {
    if (!easy_) throw std::bad_alloc();
    for (const std::string& header : request.headers) {
      headers_.reset(curl_slist_append(headers_.release(), header.c_str()));
    }
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_NOBODY, request.head_only ? 1L : 0L);
    set(CURLOPT_HTTPHEADER, headers_.get());
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_BUFFERSIZE, kBufferBytes);
    set(CURLOPT_ERRORBUFFER, error_.data());
    set(CURLOPT_WRITEFUNCTION, &Transfer::receive);
    set(CURLOPT_WRITEDATA, this);
  }
  ~Transfer() { curl_multi_remove_handle(multi_, easy_.get()); }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  void set(CURLoption option, auto value) { curl_easy_setopt(easy_.get(), option, value); }

  Reply run(FunctionRef<void()> poll) {
    check(curl_multi_add_handle(multi_, easy_.get()));
    while (true) {
      int count = 0;
      check(curl_multi_perform(multi_, &count));
      if (thrown_) std::rethrow_exception(thrown_);
      if (const CURLMsg* done = curl_multi_info_read(multi_, &count)) {
        return end(done->data.result);
      }
      if (Clock::now() - last_heard_ > timeout_) return end(CURLE_OPERATION_TIMEDOUT);
      poll();
      check(curl_multi_poll(multi_, nullptr, 0, kPollMilliseconds, nullptr));
    }
  }

 private:
  static void check(CURLMcode code) {
    if (code != CURLM_OK) throw std::runtime_error(curl_multi_strerror(code));
  }

  // No exception may pass through libcurl.
  static size_t receive(char* data, size_t /*one*/, size_t size, void* transfer) {
    auto& self = *static_cast<Transfer*>(transfer);
    try {
      self.read_head();
      self.sink_(self.reply_, {data, size});
      self.last_heard_ = Clock::now();
      return size;
    } catch (...) {
      self.thrown_ = std::current_exception();
      return 0;
    }
  }

  template <class T>
  [[nodiscard]] T get(CURLINFO what) const {
    T value{};
    curl_easy_getinfo(easy_.get(), what, &value);
    return value;
  }

  void read_head() {
    if (reply_.status != 0) return;
    reply_.status = static_cast<int>(get<long>(CURLINFO_RESPONSE_CODE));
    reply_.retry_after_seconds = get<curl_off_t>(CURLINFO_RETRY_AFTER);
    curl_header* header = nullptr;
    while ((header = curl_easy_nextheader(easy_.get(), CURLH_HEADER, -1, header)) != nullptr) {
      reply_.headers[lower_case(header->name)] = header->value;
    }
  }

  Reply end(CURLcode code) {
    read_head();
    if (const char* url = get<char*>(CURLINFO_REDIRECT_URL)) reply_.redirect = url;
    reply_.fault = fault_of(code);
    if (code != CURLE_OK) reply_.cause = error_[0] != 0 ? error_.data() : curl_easy_strerror(code);
    return reply_;
  }

  CURLM* multi_;
  std::chrono::duration<double> timeout_;
  BodySink sink_;
  Clock::time_point last_heard_ = Clock::now();
  Reply reply_;
  std::exception_ptr thrown_;
  std::array<char, CURL_ERROR_SIZE> error_{};
  Owned<curl_slist, curl_slist_free_all> headers_;
  Owned<CURL, curl_easy_cleanup> easy_;
};

class CurlSession final : public Session {
 public:
  CurlSession(std::string ca_file, std::string ca_folder)
      : ca_file_(std::move(ca_file)), ca_folder_(std::move(ca_folder)) {
    static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
    if (kStarted != CURLE_OK) throw std::runtime_error(curl_easy_strerror(kStarted));
    multi_.reset(curl_multi_init());
  }

  Reply send(const Request& request, BodySink sink, FunctionRef<void()> poll) override {
    Transfer transfer(multi_.get(), request, sink);
    if (!ca_file_.empty()) transfer.set(CURLOPT_CAINFO, ca_file_.c_str());
    if (!ca_folder_.empty()) transfer.set(CURLOPT_CAPATH, ca_folder_.c_str());
    return transfer.run(poll);
  }

 private:
  std::string ca_file_;
  std::string ca_folder_;
  Owned<CURLM, curl_multi_cleanup> multi_;
};

std::unique_ptr<Session> open_session(const std::string& ca_file, const std::string& ca_folder) {
  return std::make_unique<CurlSession>(ca_file, ca_folder);
}

std::string origin_of(const std::string& url) {
  const Owned<CURLU, curl_url_cleanup> parsed(curl_url());
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return "";
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    const Owned<char, curl_free> owned(text);
    return lower_case(text == nullptr ? "" : text);
  };
  const std::string scheme = part(CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") return "";
  return scheme + "://" + part(CURLUPART_HOST) + ":" + part(CURLUPART_PORT);
}

std::string digest(Hash hash, std::string_view prefix, std::string_view bytes) {
  const Owned<EVP_MD_CTX, EVP_MD_CTX_free> context(EVP_MD_CTX_new());
  std::array<unsigned char, EVP_MAX_MD_SIZE> sum{};
  unsigned size = 0;
  if (!context ||
      EVP_DigestInit(context.get(), hash == Hash::Sha1 ? EVP_sha1() : EVP_sha256()) != 1 ||
      EVP_DigestUpdate(context.get(), prefix.data(), prefix.size()) != 1 ||
      EVP_DigestUpdate(context.get(), bytes.data(), bytes.size()) != 1 ||
      EVP_DigestFinal(context.get(), sum.data(), &size) != 1) {
    throw std::runtime_error("OpenSSL cannot compute the hash of a download");
  }
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (unsigned i = 0; i < size; ++i) text += {kDigits[sum[i] >> 4], kDigits[sum[i] & 15]};
  return text;
}

}  // namespace

extern "C" const Module impel_http_module{kModuleVersion, open_session, origin_of, digest};

}  // namespace impel::hub
