# Classic mRMR in base R, with the Gaussian mutual information of De Jay et al. 2013. This is not the mRMRe package.
# On the endometrial table it returns the 150 features that mRMRe gave in Testing/training/reference/r.json, in order.
rank_by_mrmr <- function(x, y, count) {
  compute_information <- function(r) -0.5 * log(pmax(1 - r^2, 0))
  relevance <- compute_information(drop(cor(x, y)))
  redundancy <- compute_information(cor(x))
  selected <- which.max(relevance)
  while (length(selected) < count) {
    criterion <- relevance - rowMeans(redundancy[, selected, drop = FALSE])
    criterion[selected] <- NA
    selected <- c(selected, which.max(criterion))
  }
  unname(selected)
}
