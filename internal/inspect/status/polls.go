package status

// Polls is how fresh a polled table is.
type Polls struct{}
