#include "base/threads.h"

#include <omp.h>

namespace impel {

void Worker::barrier() const {
  if (count == 1) return;
#pragma omp barrier
}

void parallel(int threads, FunctionRef<void(Worker)> body) {
  // OpenMP would allocate a team even for one thread.
  if (threads <= 1) return body({});
#pragma omp parallel num_threads(threads)
  body({omp_get_thread_num(), omp_get_num_threads()});
}

}  // namespace impel
