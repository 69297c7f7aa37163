package main

func Example() {
	main()
	// Output:
	// primary called lookup: "order 42: a kettle, arrived broken"
	// approving call 1: refund {"order":42}
	// call 1 lost its reply (unexpected EOF), but the shop has it
	// primary called refund: "refund R-1"
	// handing over: "Refund order 42 and tell the customer.\nAlready done: refund {\"order\":42} gave \"refund R-1\""
	// backup called notify: "mail sent"
	// Order 42 is refunded, and the customer knows.
	// refunds: 1, mails: 1
}
